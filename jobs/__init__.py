"""Ready study files. They are a package so that they ship in the wheel."""
