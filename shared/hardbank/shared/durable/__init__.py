"""DBOS for a process, and the one thing that it lacks: noticing a dead replica and fencing it out."""
