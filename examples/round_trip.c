/* Writes a buffer to a new file, makes it durable, and reads it back.
 * Usage: round_trip FILE [host|cuda] */

#include <headrace/headrace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kBytes = 1 << 20 };

static void check(hr_code code) {
  if (code == HR_OK) return;
  fprintf(stderr, "%s: %s\n", hr_code_name(code), hr_error_message());
  exit(1);
}

int main(int argc, char** argv) {
  static unsigned char original[kBytes], copy[kBytes];
  if (argc < 2 || argc > 3) {
    fprintf(stderr, "usage: round_trip FILE [host|cuda]\n");
    return 2;
  }
  for (size_t i = 0; i < kBytes; ++i) original[i] = (unsigned char)(i % 251);

  /* Any host or GPU pointer would do. The first half is written, and the second read into. */
  hr_buffer* buffer;
  void* memory;
  check(hr_buffer_create(2 * kBytes, argc == 3 ? argv[2] : "host", &buffer));
  check(hr_buffer_data(buffer, &memory));
  check(hr_buffer_store(buffer, 0, original, kBytes));

  hr_engine* engine;
  hr_segment* file;
  check(hr_engine_create(NULL, &engine));
  check(hr_open(engine, argv[1], "w", &(hr_open_options){.size = kBytes}, &file));

  hr_batch* batch;
  check(hr_write(file, memory, kBytes, 0, NULL, &batch));
  check(hr_wait(batch));
  hr_batch_destroy(batch);
  check(hr_flush(file));

  hr_result result;
  const hr_batch_options options = {.priority = HR_PRIORITY_HIGH, .checksum = true};
  check(hr_read(file, (char*)memory + kBytes, kBytes, 0, &options, &batch));
  check(hr_wait(batch));
  check(hr_batch_result(batch, 0, &result));
  printf("Read %llu bytes through %s, with CRC32C %08x\n", (unsigned long long)result.bytes,
         result.transport, (unsigned)result.crc32c);
  hr_batch_destroy(batch);

  check(hr_buffer_load(buffer, kBytes, copy, kBytes));
  hr_close(file);
  hr_engine_destroy(engine);
  hr_buffer_destroy(buffer);

  const bool same = memcmp(original, copy, kBytes) == 0;
  puts(same ? "The copy is identical." : "The copy differs.");
  return same ? 0 : 1;
}
