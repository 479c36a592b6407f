"""Times triggers, OAuth and the reports on steps through the interfaces that people use."""
