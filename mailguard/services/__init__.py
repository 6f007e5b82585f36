"""What a person can ask for. Each service is told who asks, and keeps to what they may see and do."""
