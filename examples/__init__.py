"""Programs that use MemoryHub from outside. The wheel carries them, since the demo runs one."""
