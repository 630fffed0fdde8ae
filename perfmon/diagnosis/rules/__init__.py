"""The rules. Each turns evidence into a finding, or says nothing."""
