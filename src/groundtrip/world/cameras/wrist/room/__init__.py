"""What a wrist camera sees behind things: the table and the room."""
