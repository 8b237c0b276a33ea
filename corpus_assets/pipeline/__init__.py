"""What a corpus needs: builds it, publishes it, reports on it, and collects the rest."""
