{ global: ShoalCudaPlugin; local: *; };
