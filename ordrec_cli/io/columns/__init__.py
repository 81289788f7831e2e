"""The rules that make ids, levels, times and attributes of Arrow columns, in every table."""
