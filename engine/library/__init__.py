"""The document library: documents that are added once, and that chats and runs then search."""
