"""Projects, people, the corpus, queues and judgments."""
