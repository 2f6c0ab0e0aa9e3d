"""What an ask reports: events while it runs, and a receipt when it ends."""
