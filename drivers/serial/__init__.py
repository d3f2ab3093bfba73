"""Serial lines: deadlines, dialogues, shared ports, discovery and recording."""
