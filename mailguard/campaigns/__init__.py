"""What makes two messages copies of one campaign. No I/O."""
