"""The agents from other papers that BBI and II-BAC are compared with."""
