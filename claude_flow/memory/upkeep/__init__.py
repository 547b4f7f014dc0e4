"""What changes lessons and rules together: learning, credit, curation and consolidation."""
