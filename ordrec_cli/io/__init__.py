"""Users' files, in and out. Each reader of ratings gives a `data.table.Table`."""
