#include "worker/io/testing/mock_http_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace shoal {
namespace {

std::optional<MockHttpServer::Request> ReadRequest(int connection) {
  std::string text;
  while (!absl::StrContains(text, "\r\n\r\n")) {
    char buffer[1024];
    const ssize_t count = read(connection, buffer, sizeof(buffer));
    if (count <= 0) return std::nullopt;
    text.append(buffer, count);
  }
  const std::vector<std::string> lines = absl::StrSplit(text, "\r\n", absl::SkipEmpty());
  const std::pair<std::string, std::string> words = absl::StrSplit(lines[0], ' ');
  MockHttpServer::Request request = {words.first, words.second};
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::pair<std::string, std::string> header = absl::StrSplit(lines[i], ": ");
    request.headers[absl::AsciiStrToLower(header.first)] = header.second;
  }
  return request;
}

void ApplyRange(std::string_view range, MockHttpServer::Reply& reply) {
  size_t start;
  CHECK(absl::SimpleAtoi(absl::StripSuffix(absl::StripPrefix(range, "bytes="), "-"), &start));
  const size_t size = reply.body.size();
  reply.status = start < size ? 206 : 416;
  if (start < size) {
    reply.headers["Content-Range"] = absl::StrCat("bytes ", start, "-", size - 1, "/", size);
  }
  reply.body.erase(0, start);
}

}  // namespace

MockHttpServer::MockHttpServer(Handler handler)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  setenv("no_proxy", "127.0.0.1", /*replace=*/1);
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  CHECK_EQ(bind(listener_, reinterpret_cast<sockaddr*>(&address), size), 0);
  CHECK_EQ(listen(listener_, 16), 0);
  CHECK_EQ(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size), 0);
  url_ = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int connection; (connection = accept(listener_, nullptr, nullptr)) >= 0;) {
      Serve(connection);
      close(connection);
    }
  });
}

MockHttpServer::~MockHttpServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

std::vector<MockHttpServer::Request> MockHttpServer::TakeRequests() {
  const MutexLock lock(mutex_);
  return std::exchange(requests_, {});
}

void MockHttpServer::Serve(int connection) {
  const timeval deadline = {.tv_sec = 30};
  setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &deadline, sizeof(deadline));
  setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof(deadline));
  const std::optional<Request> request = ReadRequest(connection);
  if (!request) return;
  {
    const MutexLock lock(mutex_);
    requests_.push_back(*request);
  }
  Reply reply = handler_(*request);
  if (reply.silent) {
    ReadRequest(connection);
    return;
  }
  if (reply.status == 200 && reply.honour_range && request->headers.contains("range")) {
    ApplyRange(request->headers.at("range"), reply);
  }
  std::string text = absl::StrCat("HTTP/1.1 ", reply.status, " Mock\r\nConnection: close\r\n",
                                  "Content-Length: ", reply.body.size(), "\r\n");
  for (const auto& [name, value] : reply.headers) absl::StrAppend(&text, name, ": ", value, "\r\n");
  text += "\r\n";
  if (request->method != "HEAD") text.append(reply.body, 0, reply.hang_up_after.value_or(-1));
  send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

}  // namespace shoal
