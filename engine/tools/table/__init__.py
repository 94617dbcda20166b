from engine.tools.table.tool import Table, TableOptions

__all__ = ["Table", "TableOptions"]
