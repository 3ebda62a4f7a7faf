#ifndef WORKER_IO_TESTING_MOCK_HTTP_SERVER_H_
#define WORKER_IO_TESTING_MOCK_HTTP_SERVER_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/base/mutex.h"

namespace shoal {

// An HTTP server on a free loopback port. It serves one request at a time on a thread of its own.
class MockHttpServer {
 public:
  struct Request {
    std::string method;
    std::string path;
    std::map<std::string, std::string> headers;  // The names are in lower case.
  };

  struct Reply {
    int status = 200;
    std::string body;
    std::map<std::string, std::string> headers;
    bool honour_range = true;
    std::optional<size_t> hang_up_after;  // How many bytes of the body are sent.
    bool silent = false;                  // The server says nothing until the client leaves.
  };

  using Handler = std::function<Reply(const Request&)>;

  explicit MockHttpServer(Handler handler);
  MockHttpServer(const MockHttpServer&) = delete;
  MockHttpServer& operator=(const MockHttpServer&) = delete;
  ~MockHttpServer();

  // Returns "http://127.0.0.1:PORT".
  const std::string& url() const { return url_; }

  // The requests since the last call.
  std::vector<Request> TakeRequests();

 private:
  void Serve(int connection);

  Handler handler_;
  int listener_;
  std::string url_;
  Mutex mutex_;
  std::vector<Request> requests_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace shoal

#endif  // WORKER_IO_TESTING_MOCK_HTTP_SERVER_H_
