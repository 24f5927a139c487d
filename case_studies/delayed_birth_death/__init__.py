"""The figures of Kim, Hong and Kim 2022, on simulated cells."""
