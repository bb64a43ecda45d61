// Stands in for the HIP and OpenMP runtimes. It saves the code that a program registers, as registered.0 and so on.
#include <execinfo.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void save(const char *start, size_t size) {
  static int count;
  char name[32];
  snprintf(name, sizeof name, "registered.%d", count++);
  FILE *file = fopen(name, "wb");
  if (!file || fwrite(start, 1, size, file) != size || fclose(file)) abort();
  // The depth shows that the caller's unwind tables are still found.
  void *frames[32];
  printf("%s at depth %d\n", name, backtrace(frames, 32));
}

static uint64_t word(const char *bytes) {
  uint64_t value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

static size_t bundle_size(const char *bundle) {
  if (!memcmp(bundle, "CCOB", 4)) return bundle[4] == 3 ? word(bundle + 8) : (uint32_t)word(bundle + 8);
  if (memcmp(bundle, "__CLANG_OFFLOAD_BUNDLE__", 24)) abort();
  size_t size = 0;
  const char *entry = bundle + 32;
  for (uint64_t left = word(bundle + 24); left; left--, entry += 24 + word(entry + 16))
    if (word(entry) + word(entry + 8) > size) size = word(entry) + word(entry + 8);
  return size;
}

struct record { uint32_t magic, version; const char *bundle; };

void *__hipRegisterFatBinary(const struct record *record) {
  if (record->magic != 0x48495046 || (uintptr_t)record->bundle % 4096) abort();
  save(record->bundle, bundle_size(record->bundle));
  return (void *)record;
}

struct image { const char *start, *end; void *entries[2]; };
struct descriptor { int32_t count; const struct image *images; };

void __tgt_register_lib(const struct descriptor *descriptor) {
  for (const struct image *image = descriptor->images; image < descriptor->images + descriptor->count; image++)
    save(image->start, image->end - image->start);
}

void __tgt_unregister_lib(void) {}
void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}
