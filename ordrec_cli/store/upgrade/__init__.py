"""What an older file holds, in the shape of the newest format. The file itself never changes."""
