// The driver's streams, graphs and launches. Queued work runs only when it is waited
// for, the latest that a card may run it, so a host that doesn't wait is found out.

using Work = std::vector<std::function<void()>>;

struct Stream : Object {
  std::deque<std::function<void()>> queued;
  size_t pushed = 0; // ever, of which the last are still queued
  Work captured;
  enum { IDLE, CAPTURING, INVALIDATED } capture = IDLE;
  int capture_mode;
  pthread_t capturer;

  void push(std::function<void()> work) {
    require(capture != INVALIDATED, NV_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture was invalidated");
    if (capture == CAPTURING) return captured.push_back(std::move(work));
    queued.push_back(std::move(work));
    pushed++;
  }

  void forbid_during_capture(const char *reason) {
    if (capture == IDLE) return;
    capture = INVALIDATED;
    throw Failure{NV_CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, reason};
  }

  void finish() { finish(pushed); }

  // finish runs the first so many that were pushed.
  void finish(size_t count) {
    forbid_during_capture("waiting for a stream that is being captured");
    for (; pushed - queued.size() < count; queued.pop_front()) {
      try {
        if (!card->fault.status) queued.front()();
      } catch (const Failure &failure) {
        card->fault = failure;
      }
    }
    if (queued.empty()) trace("idle");
  }
};

struct Event : Object {
  nv_handle stream = nullptr;
  size_t after = 0; // how much of the stream's work
};

struct Graph : Object {
  Work work;
};

struct Executable : Object {
  Work work;
  Allocation storage{4096, false};
};

// The legacy default stream is not emulated: it is no handle.
static Stream &sound_stream(nv_handle stream) {
  sound_context();
  return named<Stream>(stream);
}

static void each_stream(const std::function<void(Stream &)> &visit) {
  for (Object *object : Object::live) {
    if (auto *stream = dynamic_cast<Stream *>(object)) visit(*stream);
  }
}

// unsafe_call follows cuThreadExchangeStreamCaptureMode's rules for a thread in the default mode.
static void unsafe_call() {
  each_stream([](Stream &stream) {
    if (stream.capture == Stream::IDLE || stream.capture_mode == NV_CU_STREAM_CAPTURE_MODE_RELAXED) return;
    if (stream.capture_mode == NV_CU_STREAM_CAPTURE_MODE_GLOBAL || pthread_equal(stream.capturer, pthread_self())) {
      stream.forbid_during_capture("allocating, freeing or loading during a capture");
    }
  });
}

int cuStreamCreate(nv_handle *stream, unsigned flags) {
  return call([&] {
    require(flags <= NV_CU_STREAM_NON_BLOCKING, NV_CUDA_ERROR_INVALID_VALUE, "unknown flags");
    *stream = static_cast<Object *>(new Stream);
  });
}

int cuEventCreate(nv_handle *event, unsigned flags) {
  return call([&] {
    require(flags == (NV_CU_EVENT_BLOCKING_SYNC | NV_CU_EVENT_DISABLE_TIMING), NV_CUDA_ERROR_INVALID_VALUE,
            "an event that spins or keeps time is not emulated");
    *event = static_cast<Object *>(new Event);
  });
}

int cuEventRecord(nv_handle event, nv_handle stream) {
  return call([&] {
    sound_stream(stream).forbid_during_capture("waiting for a stream that is being captured");
    named<Event>(event).stream = stream;
    named<Event>(event).after = named<Stream>(stream).pushed;
  });
}

int cuEventSynchronize(nv_handle handle) {
  return call([&] {
    Event &event = named<Event>(handle);
    if (event.stream) named<Stream>(event.stream).finish(event.after);
    sound_context();
  });
}

int cuEventDestroy_v2(nv_handle event) {
  return call([&] { delete &named<Event>(event); });
}

int cuStreamDestroy_v2(nv_handle stream) {
  return call([&] {
    named<Stream>(stream).finish();
    delete &named<Stream>(stream);
  });
}

int cuMemcpyHtoDAsync_v2(nv_address to, const void *from, size_t bytes, nv_handle stream) {
  return call([&] {
    sound_stream(stream).push([=] {
      memcpy(on_card(to, bytes), pinned(from, bytes), bytes);
      trace("upload", bytes);
    });
  });
}

int cuMemcpyDtoHAsync_v2(void *to, nv_address from, size_t bytes, nv_handle stream) {
  return call([&] {
    sound_stream(stream).push([=] {
      memcpy(pinned(to, bytes), on_card(from, bytes), bytes);
      trace("download", bytes);
    });
  });
}

int cuMemcpyDtoDAsync_v2(nv_address to, nv_address from, size_t bytes, nv_handle stream) {
  return call([&] {
    sound_stream(stream).push([=] {
      memcpy(on_card(to, bytes), on_card(from, bytes), bytes);
      trace("copy", bytes);
    });
  });
}

int cuMemsetD8Async(nv_address to, unsigned char value, size_t bytes, nv_handle stream) {
  return call([&] {
    sound_stream(stream).push([=] {
      memset(on_card(to, bytes), value, bytes);
      trace("memset", bytes);
    });
  });
}

static bool within(dim3 shape, dim3 most) { return shape.x - 1 < most.x && shape.y - 1 < most.y && shape.z - 1 < most.z; }

// The product ends its list of parameters with a null, so that their number can be checked.
int cuLaunchKernelEx(const nv_launch_config *config, nv_handle kernel, void **parameters, void **extra) {
  return call([&] {
    Function &function = named<Function>(kernel);
    auto [grid, block, shared_bytes, stream, attributes, early] = *config;
    Launch launch{function.name, function.entry, {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, shared_bytes, early > 0, {}};
    int threads = block[0] * block[1] * block[2];
    require(!early || (early == 1 && attributes->id == NV_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION && attributes->value == 1),
            NV_CUDA_ERROR_INVALID_VALUE, "the attribute is not emulated");
    require(!early || context().architecture >= 90, NV_CUDA_ERROR_INVALID_VALUE, "an early launch needs sm_90");
    require(within(launch.grid, {0x7fffffff, 65535, 65535}), NV_CUDA_ERROR_INVALID_VALUE, "the grid is outside the limits");
    require(within(launch.block, {1024, 1024, 64}) && threads <= 1024, NV_CUDA_ERROR_INVALID_VALUE, "the block is outside the limits");
    require(threads <= function.entry->most_threads, NV_CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "more threads than the launch bounds");
    require(shared_bytes <= function.most_shared_bytes, NV_CUDA_ERROR_INVALID_VALUE, "more shared memory than the kernel is allowed");
    require(parameters && !extra, NV_CUDA_ERROR_INVALID_VALUE, "only a list of parameters is emulated");
    for (int i = 0; i < function.entry->count; i++) {
      require(parameters[i], NV_CUDA_ERROR_INVALID_VALUE, "too few parameters");
      launch.parameters.append(static_cast<char *>(parameters[i]), function.entry->sizes[i]);
    }
    require(!parameters[function.entry->count], NV_CUDA_ERROR_INVALID_VALUE, "too many parameters");
    sound_stream(stream).push([launch] { run(launch); });
  });
}

int cuStreamBeginCapture_v2(nv_handle handle, int mode) {
  return call([&] {
    Stream &stream = sound_stream(handle);
    require(stream.capture == Stream::IDLE, NV_CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
    require(mode >= 0 && mode <= NV_CU_STREAM_CAPTURE_MODE_RELAXED, NV_CUDA_ERROR_INVALID_VALUE, "unknown capture mode");
    stream.capture = Stream::CAPTURING;
    stream.capture_mode = mode;
    stream.capturer = pthread_self();
    stream.captured.clear();
  });
}

int cuStreamEndCapture(nv_handle handle, nv_handle *result) {
  return call([&] {
    Stream &stream = named<Stream>(handle);
    *result = nullptr;
    require(stream.capture != Stream::IDLE, NV_CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    require(stream.capture_mode == NV_CU_STREAM_CAPTURE_MODE_RELAXED || pthread_equal(stream.capturer, pthread_self()),
            NV_CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    bool valid = stream.capture == Stream::CAPTURING;
    stream.capture = Stream::IDLE;
    require(valid, NV_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture was invalidated");
    auto *graph = new Graph;
    graph->work = stream.captured;
    *result = static_cast<Object *>(graph);
  });
}

int cuGraphInstantiateWithFlags(nv_handle *result, nv_handle graph, unsigned long long flags) {
  return call([&] {
    Work &work = named<Graph>(graph).work;
    require(flags == 0, NV_CUDA_ERROR_INVALID_VALUE, "no flag is emulated");
    require_room(4096);
    auto *executable = new Executable;
    executable->work = work;
    *result = static_cast<Object *>(executable);
  });
}

int cuGraphLaunch(nv_handle executable, nv_handle handle) {
  return call([&] {
    Stream &stream = sound_stream(handle);
    stream.forbid_during_capture("launching a graph during a capture");
    for (auto &work : named<Executable>(executable).work) stream.push(work);
  });
}

int cuGraphDestroy(nv_handle graph) {
  return call([&] { delete &named<Graph>(graph); });
}

int cuGraphExecDestroy(nv_handle executable) {
  return call([&] { delete &named<Executable>(executable); });
}
