"""The HDF5 run file: its format, its writer, its reader, and tables made from many."""
