"""What runs inside Steps: the temporary cluster, and the move to and from it."""
