/* The one writer of output files: a line of JSON, appended by a single write.

   So the lines of a node's ranks cannot mix. It takes no lock, calls no malloc and asks no locale,
   which lets a signal handler use it, and keeps a decimal comma out. */
#ifndef MPIPERF_JSON_H
#define MPIPERF_JSON_H

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct { char *text; size_t used, room; } Json;

static inline Json new_json(void)
{
    size_t room = 1 << 16;
    return (Json){mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0, room};
}

static inline void put_byte(Json *json, char byte)
{
    if (json->text != MAP_FAILED && json->used == json->room) {
        json->text = mremap(json->text, json->room, 2 * json->room, MREMAP_MAYMOVE);
        json->room *= 2;
    }
    if (json->text != MAP_FAILED) json->text[json->used++] = byte;
}

static inline void put(Json *json, const char *text)
{
    while (*text) put_byte(json, *text++);
}

/* Each value is followed by a comma, which its list or object takes back as it closes. */
static inline void put_closing(Json *json, const char *bracket)
{
    if (json->text != MAP_FAILED && json->text[json->used - 1] == ',') json->used--;
    put(json, bracket);
}

static inline void put_number(Json *json, int64_t number)
{
    char digits[24], *at = digits + sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    *--at = '\0', *--at = ',';
    do *--at = '0' + rest % 10; while (rest /= 10);
    if (number < 0) *--at = '-';
    put(json, at);
}

/* To three decimals, which is a picosecond of a time in ns. */
static inline void put_real(Json *json, double number)
{
    int is_small = number > -1e15 && number < 1e15;
    put_number(json, is_small ? 1000 * number + (number < 0 ? -0.5 : 0.5) : number);
    if (is_small) put_closing(json, "e-3,");
}

static inline void put_text(Json *json, const char *text)
{
    put(json, "\"");
    for (const unsigned char *c = (const unsigned char *)text; c && *c; c++) {
        char escaped[] = {'\\', 'u', '0', '0', '0' + *c / 16, "0123456789abcdef"[*c % 16], '\0'};
        if (*c < ' ' || *c == '"' || *c == '\\') put(json, escaped);
        else put_byte(json, *c);
    }
    put(json, "\",");
}

static inline void put_key(Json *json, const char *key) { put(json, "\""), put(json, key), put(json, "\":"); }

static inline void put_list(Json *json, const int64_t *numbers, size_t count)
{
    put(json, "[");
    for (size_t i = 0; i < count; i++) put_number(json, numbers[i]);
    put_closing(json, "],");
}

#define PUT_FIELD(json, key, number) (put_key(json, key), put_number(json, number))
#define PUT_LIST(json, ...) \
    put_list(json, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Returns 0, or -1 with errno set. */
static inline int append_json(const char *path, Json *json)
{
    if (json->text == MAP_FAILED) return -1;
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    ssize_t done = file < 0 ? -1 : write(file, json->text, json->used);
    if (done >= 0 && (size_t)done < json->used) errno = ENOSPC, done = -1;
    munmap(json->text, json->room);
    return file < 0 || close(file) || done < 0 ? -1 : 0;
}

#endif
