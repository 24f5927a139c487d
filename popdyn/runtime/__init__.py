"""The process around a computation: its cache folder, files, threads, progress and printing."""
