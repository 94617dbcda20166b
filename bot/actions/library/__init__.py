"""The document library, for every surface: who may use which one, adding, listing, searching and removing."""
