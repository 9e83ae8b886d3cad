#pragma once

#include <string>

namespace allot::sandbox {

// A loopback port that is free now and that this process has not been given before.
int allocatePort();

// "127.0.0.1:port"
std::string formatLoopbackAddress(int port);

}  // namespace allot::sandbox
