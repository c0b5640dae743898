"""`make live`: the gate's main job on a real model server, a real forge and the real image."""
