"""The checks of `checkrein doctor`. Each yields notes, and none changes anything."""
