/* Headrace's C API, for C99 and later. The C++ headers beside this one give each call's details.
 *
 * - A call that can fail returns an `hr_code`, and `hr_error_message` then says why.
 * - A NULL argument is refused with `HR_INVALID_ARGUMENT`, with these exceptions: NULL options are
 *   the defaults, as zeroed ones are; memory and arrays may be NULL if they are empty; and a call
 *   that frees a handle ignores NULL.
 * - A call that makes a handle sets it to NULL on failure.
 * - Many threads may use a handle at once, until it is freed. Handles may be freed in any order.
 */
#ifndef HEADRACE_HEADRACE_H
#define HEADRACE_HEADRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum hr_code {
  HR_OK = 0,
  HR_INVALID_ARGUMENT = 1,
  HR_NOT_FOUND = 2,
  HR_PERMISSION_DENIED = 3,
  HR_OUT_OF_RANGE = 4,
  HR_MISALIGNED = 5,
  HR_READ_ONLY = 6,
  HR_BUSY = 7,
  HR_HAS_DATA = 8,
  HR_NO_SPACE = 9,
  HR_IO = 10,
  HR_CORRUPT = 11,
  HR_CANCELED = 12,
  HR_TIMED_OUT = 13,
  HR_UNREACHABLE = 14,
  HR_UNSUPPORTED = 15
} hr_code;

/** Such as "ok" or "out_of_range", or "unknown" if it is no `hr_code`. */
const char* hr_code_name(int code);

/** What this thread's latest failure was. The text lasts until its next one. */
const char* hr_error_message(void);

/** The errno behind that failure, or 0 if it did not come from the system. */
int hr_error_errno(void);

/* ---- Engines ---- */

typedef struct hr_engine hr_engine;
typedef struct hr_registration hr_registration;

/** What is zero or NULL comes from the environment, then from the settings file, and then from the
 * defaults. docs/settings.md lists them. */
typedef struct hr_engine_options {
  /** The transports that may be used, best first. */
  const char* const* transports;
  size_t transport_count;
  /** The most memory to use for staging, at least 1 MiB. */
  uint64_t staging_bytes;
  /** The most threads that copy to and from the page cache. */
  unsigned threads;
  /** Rules that choose transports, as a JSON list. */
  const char* routes;
  /** "on" or "off". */
  const char* metrics;
  /** What is written to standard error: "off", "warning" or "info". */
  const char* log;
  /** The paths of a trace to write, for Perfetto, and of the settings file. */
  const char* trace;
  const char* config;
} hr_engine_options;

hr_code hr_engine_create(const hr_engine_options* options, hr_engine** engine);

/** Waits for the requests in flight, runs the remaining callbacks, and frees the handle. Its
 * segments refuse I/O from then on, and their handles and its batches must still be freed. */
void hr_engine_destroy(hr_engine* engine);

/** Speeds up direct I/O on this memory. Never required. Unregister before freeing the memory. */
hr_code hr_register(hr_engine* engine, void* memory, uint64_t size, hr_registration** registration);
void hr_unregister(hr_registration* registration);

/* ---- Segments ---- */

typedef struct hr_segment hr_segment;

typedef struct hr_open_options {
  /** The size of the file that mode "w" makes. */
  uint64_t size;
  /** Allows mode "w" to empty a file, and writing to a device that has a signature. */
  bool overwrite;
  /** Refuses unaligned requests with `HR_MISALIGNED`, where they would be bounced. */
  bool strict_alignment;
  /** "auto" or NULL, "bypass" or "use". */
  const char* cache;
} hr_open_options;

/** Opens a path, or a name such as "block:///dev/nvme1n1", with mode "r", "r+" or "w". */
hr_code hr_open(hr_engine* engine, const char* name, const char* mode,
                const hr_open_options* options, hr_segment** segment);

/** Waits for the segment's requests, closes it and frees the handle. Does not flush. */
void hr_close(hr_segment* segment);

hr_code hr_segment_size(hr_segment* segment, uint64_t* size);

/** Requests whose offset, length and address are multiples of this are not bounced. */
hr_code hr_segment_alignment(hr_segment* segment, uint32_t* alignment);

/** Whether the two have stored bytes in common, under whatever names they were opened. */
hr_code hr_segment_overlaps(hr_segment* segment, hr_segment* other, bool* overlaps);

/** Waits for the writes submitted so far, and makes those that succeeded durable. */
hr_code hr_flush(hr_segment* segment);

/** Grows a file with preallocated zeros, or shrinks it. */
hr_code hr_resize(hr_segment* segment, uint64_t size);

/** Waits for the requests submitted so far, and then gives a range's space back. It then reads as
 * zeros, unless `hr_info.discard_zeroes` is false. */
hr_code hr_discard(hr_segment* segment, uint64_t offset, uint64_t length);

typedef struct hr_strings {
  const char* const* items;
  size_t count;
} hr_strings;

typedef struct hr_route_choice {
  const char* transport;
  /** Empty for the transport that was chosen. */
  const char* passed_over_because;
  /** For one such as cuFile: "direct", "compatibility", "refused" or "unprobed". Otherwise empty.
   */
  const char* mode;
} hr_route_choice;

/** What is known of a segment at the time of asking. No string is NULL. */
typedef struct hr_info {
  const char* name;
  /** As in a segment's name, "file", "block" or "volume". */
  const char* kind;
  uint64_t size;
  uint32_t alignment;
  uint32_t memory_alignment;
  bool direct_io;
  /** Who uses the device, and what is on it. */
  hr_strings users;
  hr_strings signatures;
  /** The device-mapper, RAID and cache devices that are built on it. */
  hr_strings holders;
  /** What the drive calls itself, and what names it across boots. Empty if it does not say. */
  const char* model;
  const char* serial;
  const char* stable_id;
  /** For an NVMe namespace: such as "pcie" or "tcp", the subsystem's NQN, and each path. */
  const char* nvme_transport;
  const char* nvme_subsystem;
  hr_strings nvme_paths;
  /** The node that the device is attached to, or -1 if the kernel does not tell. */
  int numa_node;
  bool discard_zeroes;
  /** The bytes of a file that are in the page cache, or -1 if the kernel does not tell. */
  int64_t cached_bytes;
  /** The transport that serves large requests with host memory, and the verdict on each one. */
  const char* transport;
  const hr_route_choice* route;
  size_t route_count;
  /** A volume's stripe, or zero if it is joined; and its members, which this info owns. */
  uint64_t stripe;
  const struct hr_info* members;
  size_t member_count;
} hr_info;

/** All that `info` points to lasts until `hr_info_destroy`. */
hr_code hr_segment_info(hr_segment* segment, const hr_info** info);
void hr_info_destroy(const hr_info* info);

typedef struct hr_volume_options {
  /** The bytes that go to one member before the next has its turn. Zero joins them end to end. */
  uint64_t stripe;
  /** Allows replacing a descriptor that is there. */
  bool overwrite;
} hr_volume_options;

/** Writes a file that makes one segment of existing files and devices, and changes none of them.
 * Open it as "volume://" followed by the file's absolute path. */
hr_code hr_volume_create(const char* descriptor, const char* const* members, size_t member_count,
                         const hr_volume_options* options);

/* ---- Transfers ---- */

typedef struct hr_batch hr_batch;

enum { HR_READ = 0, HR_WRITE = 1 };
enum { HR_PRIORITY_LOW = -1, HR_PRIORITY_NORMAL = 0, HR_PRIORITY_HIGH = 1 };

/** One transfer between host or GPU memory and a segment. Any offset, length and address works. */
typedef struct hr_request {
  /** `HR_READ` moves bytes from the segment into memory, and `HR_WRITE` the other way. */
  int op;
  /** Also take the CRC32C of the data. */
  bool checksum;
  hr_segment* segment;
  void* memory;
  uint64_t length;
  uint64_t offset;
} hr_request;

/** Many requests on one segment and one buffer, as parallel arrays in bytes. */
typedef struct hr_pieces {
  size_t count;
  /** Where each piece is in the segment, and in the buffer. */
  const uint64_t* offsets;
  const uint64_t* buffer_offsets;
  /** Either a length for each piece, or NULL and one `length` for all. */
  const uint64_t* lengths;
  uint64_t length;
} hr_pieces;

typedef struct hr_batch_options {
  int priority;
  /** What has not been sent this long after the submit fails with `HR_TIMED_OUT`. Zero means no
   * deadline, and a negative one has passed. */
  int64_t deadline_ns;
  /** The transfer follows the work that is already on this stream, such as a `cudaStream_t`. With
   * NULL, a batch that has GPU memory follows the work on that GPU's default stream. */
  void* stream;
  /** Take the CRC32C of every request's data. */
  bool checksum;
  /** It follows these too, for memory that was filled on several streams or GPUs. */
  void* const* more_streams;
  size_t more_stream_count;
} hr_batch_options;

/* These start requests, which run in any order. If one is wrong in itself, the call fails and none
 * starts. The arrays are needed only during the call. The memory must stay valid, and a write's
 * must stay unchanged, until the batch has ended: until no device can touch it again. */

hr_code hr_read(hr_segment* segment, void* memory, uint64_t length, uint64_t offset,
                const hr_batch_options* options, hr_batch** batch);
hr_code hr_write(hr_segment* segment, const void* memory, uint64_t length, uint64_t offset,
                 const hr_batch_options* options, hr_batch** batch);
hr_code hr_readv(hr_segment* segment, void* buffer, uint64_t buffer_size, const hr_pieces* pieces,
                 const hr_batch_options* options, hr_batch** batch);
hr_code hr_writev(hr_segment* segment, const void* buffer, uint64_t buffer_size,
                  const hr_pieces* pieces, const hr_batch_options* options, hr_batch** batch);
hr_code hr_submit(hr_engine* engine, const hr_request* requests, size_t count,
                  const hr_batch_options* options, hr_batch** batch);

/* ---- Batches ---- */

/** Blocks until the batch has ended, and returns the error of the first request that failed. */
hr_code hr_wait(hr_batch* batch);

/** As `hr_wait`, but returns `HR_TIMED_OUT` if the batch has not ended in time. It goes on. */
hr_code hr_wait_for(hr_batch* batch, int64_t timeout_ns);

/** As `hr_wait`, but returns once the last copy to the GPU is enqueued and `stream` is ordered
 * behind it. NULL is the default stream. Until the batch has ended, only it may use the data. */
hr_code hr_wait_stream(hr_batch* batch, void* stream);

/** Whether the batch has ended. Does not block. */
hr_code hr_done(hr_batch* batch, bool* done);

/** Fails what has not been sent with `HR_CANCELED`. Wait before reusing the memory. */
hr_code hr_cancel(hr_batch* batch);

/** `outcome` and `hr_error_message` are as after `hr_wait`. `batch` is valid during the call, even
 * if it has been destroyed or detached. If it has not, the callback may destroy it. */
typedef void (*hr_callback)(hr_batch* batch, hr_code outcome, void* context);

/** Calls `callback` once, after the batch has ended, on the engine's callback thread; or, if the
 * engine is gone, on this one. Callbacks run one at a time, and may submit and wait. `context` may
 * be NULL. */
hr_code hr_on_done(hr_batch* batch, hr_callback callback, void* context);

/** A descriptor that is readable from the moment the batch has ended. The batch owns it. */
hr_code hr_batch_fd(hr_batch* batch, int* fd);

/** The number of requests. */
hr_code hr_batch_size(hr_batch* batch, size_t* size);

/** How one request ended. No string is NULL, and all last as long as the batch's handle. */
typedef struct hr_result {
  hr_code code;
  /** Zero and empty on success. */
  int system_errno;
  const char* message;
  /** The bytes that were moved: all of them, unless there is an error. */
  uint64_t bytes;
  const char* transport;
  /** Why bytes went through the page cache, such as "cached", or "none". */
  const char* buffering;
  /** Set if it was asked for and the request succeeded. */
  bool has_crc32c;
  uint32_t crc32c;
} hr_result;

/** Waits for the batch to end. A request's failure is in `result`, and not what this returns. */
hr_code hr_batch_result(hr_batch* batch, size_t index, hr_result* result);

/** Waits for the batch to end, though not for its callbacks, and frees the handle. */
void hr_batch_destroy(hr_batch* batch);

/** Frees the handle at once. The batch goes on, so learn of its end through `hr_on_done`. */
void hr_batch_detach(hr_batch* batch);

/* ---- Seeing what happens ---- */

/** The way that a request would take at the time of asking. No string is NULL. */
typedef struct hr_explanation {
  /** For a volume, the member that has the request's first byte. */
  const char* segment;
  /** "host", or a platform such as "cuda". */
  const char* memory;
  /** The rule that matched, for people to read. */
  const char* rule;
  const char* transport;
  /** Whether it would go through a staging chunk; and why through the page cache, or "none". */
  bool staged;
  const char* buffering;
  /** The verdict on each of the engine's transports. */
  const hr_route_choice* route;
  size_t route_count;
} hr_explanation;

/** Moves none of the request's data, and fails where `hr_submit` would, or if it is empty. */
hr_code hr_explain(hr_engine* engine, const hr_request* request,
                   const hr_explanation** explanation);
void hr_explanation_destroy(const hr_explanation* explanation);

/** The engine's counters and histograms so far. The text lasts until `hr_text_destroy`. */
hr_code hr_metrics_json(hr_engine* engine, char** text);
hr_code hr_metrics_prometheus(hr_engine* engine, char** text);
void hr_text_destroy(char* text);

/* ---- Memory ---- */

typedef struct hr_buffer hr_buffer;

/** `where` is "host", "pinned", "cuda" or "cuda:1". Host memory is page-aligned and zeroed. */
hr_code hr_buffer_create(uint64_t size, const char* where, hr_buffer** buffer);
void hr_buffer_destroy(hr_buffer* buffer);
hr_code hr_buffer_data(hr_buffer* buffer, void** data);

/** Blocking copies between the buffer, from `offset` on, and host memory. */
hr_code hr_buffer_store(hr_buffer* buffer, uint64_t offset, const void* from, size_t length);
hr_code hr_buffer_load(hr_buffer* buffer, uint64_t offset, void* into, size_t length);

/* ---- Utilities ---- */

/** The library's version, such as "0.1.0". */
const char* hr_version(void);

/** Reads a size as people type it: "4096", "4k", "1.5 GiB". */
hr_code hr_parse_size(const char* text, uint64_t* bytes);

/** Continues `*crc` over host memory. Start with zero. */
hr_code hr_crc32c(const void* data, size_t length, uint32_t* crc);

/** Whether a transport, a platform or a kernel feature can be used here. No string is NULL. */
typedef struct hr_diagnosis {
  /** "transport", "platform" or "system". */
  const char* kind;
  const char* name;
  bool usable;
  /** What was found, or why it cannot be used, and how to mend that. */
  const char* detail;
  const char* remedy;
} hr_diagnosis;

/** Probes each of them and calls `visit`, whose argument lasts only for that call. `context` may be
 * NULL. */
hr_code hr_diagnose(void (*visit)(const hr_diagnosis* diagnosis, void* context), void* context);

#ifdef __cplusplus
}
#endif

#endif
