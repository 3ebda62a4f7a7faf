// A CUDA driver that only counts two GPUs.

extern "C" int cuInit(unsigned /*flags*/) { return 0; }

extern "C" int cuDeviceGetCount(int* count) {
  *count = 2;
  return 0;
}
