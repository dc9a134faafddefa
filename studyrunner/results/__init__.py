"""What analyses hand to reports: metrics, tables, figure descriptions, intervals and claims."""
