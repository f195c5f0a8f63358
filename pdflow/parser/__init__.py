"""Text in: from a model's reply to the answer that it gives."""
