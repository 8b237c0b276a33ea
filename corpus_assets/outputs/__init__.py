"""What is made from a split's documents: pairs, origins, statistics and exports."""
