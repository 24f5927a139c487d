"""The process around a computation: its cache folder, files, threads and progress."""
