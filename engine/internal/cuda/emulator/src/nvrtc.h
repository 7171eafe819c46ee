// NVRTC, by way of g++. The product's files are compiled as they are, but for
// ptx.cuh, and each build is kept beside the emulator under a hash of its inputs.

struct Program {
  std::string main, log, image;
  std::map<std::string, std::string> files;
};

static const int SUPPORTED[] = {75, 80, 86, 87, 89, 90, 100, 120, 121};

static std::string own_folder() {
  Dl_info library;
  dladdr(reinterpret_cast<void *>(own_folder), &library);
  std::string path = library.dli_fname;
  return path.substr(0, path.rfind('/'));
}

// exports is an EXPORT line for each "KERNEL [__launch_bounds__(THREADS…)] NAME(" in a file. A kernel
// without bounds may be given 255 registers a thread, and then only 256 threads are sure to fit.
static std::string exports(const std::string &text) {
  std::string lines;
  for (size_t at = 0; (at = text.find("\nKERNEL ", at + 1)) != std::string::npos;) {
    char name[64], threads[64] = "256";
    const char *start = text.c_str() + at;
    if (sscanf(start, " KERNEL __launch_bounds__(%63[^,)]%*[^a-z]%63[^(]", threads, name) != 2) sscanf(start, " KERNEL %63[^(]", name);
    lines += format("EXPORT(%s, %s)\n", name, threads);
  }
  return lines;
}

static void plant_fault(Program &program) {
  std::string text = setting("EMULATED_TEXT", "");
  bool planted = text.empty();
  for (auto &[name, file] : program.files) {
    size_t at = file.find(text);
    if (planted || at == std::string::npos) continue;
    file.replace(at, text.size(), setting("EMULATED_REPLACEMENT", ""));
    planted = true;
  }
  require(planted, NV_NVRTC_ERROR_COMPILATION, "the text to replace is in no kernel");
}

static bool run_command(std::vector<std::string> command, const std::string &log) {
  std::vector<char *> arguments;
  for (std::string &word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  pid_t child;
  int status = -1;
  if (posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0) {
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  }
  posix_spawn_file_actions_destroy(&actions);
  return status == 0;
}

struct File {
  FILE *stream;
  File(const std::string &path, const char *mode) : stream(fopen(path.c_str(), mode)) {
    require(stream, NV_NVRTC_ERROR_COMPILATION, "cannot open a file in the emulator's folder");
  }
  ~File() { fclose(stream); }
};

// The sanitizers' libraries are left out: builtins.h answers their calls.
static std::string build(Program &program, const std::vector<std::string> &flags) {
  std::string inputs = program.main, home = own_folder();
  for (auto &flag : flags) inputs += flag;
  for (auto &[name, text] : program.files) inputs += text;
  std::string folder = format("%s/%zx", home.c_str(), std::hash<std::string>()(inputs)), library = folder + "/kernels.so";
  mkdir(folder.c_str(), 0700);
  File lock(folder + "/lock", "we");
  while (flock(fileno(lock.stream), LOCK_EX) < 0 && errno == EINTR) continue;
  if (access(library.c_str(), R_OK) == 0) return library;

  for (auto &[name, text] : program.files) {
    if (name != "ptx.cuh") fputs((text + exports(text)).c_str(), File(folder + "/" + name, "we").stream);
  }
  std::vector<std::string> command = {
      "g++", "-std=c++17", "-fno-strict-aliasing", "-fno-exceptions", "-fno-math-errno", "-Wall", "-Wextra", "-Werror",
      "-Wno-unknown-pragmas", "--param=tsan-instrument-func-entry-exit=0", "-fvisibility=hidden",
      "-fPIC", "-fno-plt", "-shared", "-nostdlib", "-I" + home, "-include", "builtins.h", "-o", library + ".new",
      "-xc++", folder + "/" + program.main, "-xnone", home + "/libcuda.so.1", "-lm", "-lc"};
  command.insert(command.end(), flags.begin(), flags.end());
  if (run_command(command, folder + "/log") && rename((library + ".new").c_str(), library.c_str()) == 0) return library;
  program.log.resize(4000);
  program.log.resize(fread(program.log.data(), 1, program.log.size(), File(folder + "/log", "re").stream));
  throw Failure{NV_NVRTC_ERROR_COMPILATION, "g++ failed"};
}

int nvrtcCompileProgram(nv_handle handle, int count, const char *const *options) {
  return call([&] {
    Program &program = *static_cast<Program *>(handle);
    std::vector<std::string> flags;
    char kind[8] = "";
    int architecture = 0;
    for (std::string option : std::vector<const char *>(options, options + count)) {
      if (option.rfind("-D", 0) == 0) flags.push_back(option);
      else require(sscanf(option.c_str(), "--gpu-architecture=%7[a-z]_%d", kind, &architecture) == 2 ||
                       option == "--std=c++17" || option == "--device-as-default-execution-space",
                   NV_NVRTC_ERROR_INVALID_OPTION, "the option is not emulated");
    }
    require(std::count(std::begin(SUPPORTED), std::end(SUPPORTED), architecture), NV_NVRTC_ERROR_INVALID_OPTION, "unknown architecture");
    flags.push_back(architecture < 80 ? "-D__CUDA_ARCH__=750" : "-D__CUDA_ARCH__=800"); // all that the kernels tell apart
    if (getenv("EMULATED_UNCHECKED")) flags.push_back("-O2");
    else flags.insert(flags.end(), {"-O1", "-fsanitize=thread,alignment"});
    plant_fault(program);
    program.image = format("%s %d ", kind, architecture) + build(program, flags);
  });
}

int nvrtcVersion(int *major, int *minor) {
  *major = 13, *minor = 0;
  return 0;
}

const char *nvrtcGetErrorString(int) { return last_reason.c_str(); }

int nvrtcGetNumSupportedArchs(int *count) {
  *count = std::size(SUPPORTED);
  return 0;
}

int nvrtcGetSupportedArchs(int *all) {
  std::copy(std::begin(SUPPORTED), std::end(SUPPORTED), all);
  return 0;
}

int nvrtcCreateProgram(nv_handle *handle, const char *source, const char *name, int count, const char *const *headers,
                       const char *const *names) {
  auto *program = new Program{name, "", "", {{name, source}}};
  for (int i = 0; i < count; i++) program->files.emplace(names[i], headers[i]);
  *handle = program;
  return 0;
}

int nvrtcDestroyProgram(nv_handle *handle) {
  delete static_cast<Program *>(*handle);
  *handle = nullptr;
  return 0;
}

static int give_size(const std::string &text, size_t *size) {
  *size = text.size() + 1;
  return 0;
}

static int give_text(const std::string &text, char *to) {
  strcpy(to, text.c_str());
  return 0;
}

static Program &program_at(nv_handle handle) { return *static_cast<Program *>(handle); }

int nvrtcGetProgramLogSize(nv_handle handle, size_t *size) { return give_size(program_at(handle).log, size); }
int nvrtcGetProgramLog(nv_handle handle, char *to) { return give_text(program_at(handle).log, to); }
int nvrtcGetPTXSize(nv_handle handle, size_t *size) { return give_size(program_at(handle).image, size); }
int nvrtcGetPTX(nv_handle handle, char *to) { return give_text(program_at(handle).image, to); }
int nvrtcGetCUBIN(nv_handle handle, char *to) { return give_text(program_at(handle).image, to); }

// A virtual architecture has no machine code.
int nvrtcGetCUBINSize(nv_handle handle, size_t *size) {
  const std::string &image = program_at(handle).image;
  *size = image.rfind("sm ", 0) == 0 ? image.size() + 1 : 0;
  return 0;
}
