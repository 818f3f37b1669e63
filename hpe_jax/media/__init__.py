"""Reading photos and video; writing tables, drawings and UDP."""
