// ZeroMQ is not instrumented, so ThreadSanitizer cannot see its lock-free queues.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer looks for this name.
extern "C" const char* __tsan_default_suppressions() {
  // ZeroMQ decrypts into its buffers through libsodium, whose frames then hide its own.
  return "race:libzmq.so\nrace:libsodium.so\n";
}
