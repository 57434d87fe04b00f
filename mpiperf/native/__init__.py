"""All the C, the mirrors of its structs, and the compiling of preloaded libraries."""
