#include <csignal>
#include <new>

#include "api/cli/commands.h"
#include "api/cli/terminal.h"
#include "core/support/error.h"
#include "core/support/spelling.h"

int main(int argc, char** argv) {
  using namespace npuc::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error like a full disk.
  npuc::spelled::use_flags();
  try {
    return dispatch(
        {
            compile_command(),
            check_command(),
            estimate_command(),
            quantize_command(),
            delegate_command(),
            decoder_command(),
            run_command(),
            validate_command(),
            inspect_command(),
            bench_command(),
            targets_command(),
        },
        argc, argv);
  } catch (const npuc::UsageError& error) {
    print_error(error.what());
    return 2;
  } catch (const npuc::Error& error) {
    print_error(error.what());
  } catch (const std::bad_alloc&) {
    print_error("there is not enough memory");
  } catch (const std::exception& error) {
    print_error(std::string("internal error: ") + error.what());
  }
  return 1;
}
