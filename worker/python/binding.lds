{ global: ShoalOpen; ShoalClose; ShoalInterrupt; ShoalCall; local: *; };
