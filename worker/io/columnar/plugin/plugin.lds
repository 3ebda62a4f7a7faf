{ global: ShoalArrowPlugin; local: *; };
