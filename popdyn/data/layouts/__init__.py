"""One table as rows of cells, whatever its layout, with the checks that they are cells."""
