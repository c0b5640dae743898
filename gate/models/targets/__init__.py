"""What is under test: a prompt in, a reply out."""
