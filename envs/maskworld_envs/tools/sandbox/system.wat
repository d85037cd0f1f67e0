;; The sandbox's operating system: CPython calls these functions in place of libc's own.
;;
;; They are WebAssembly and not Python so that they are fast and are paid for in fuel.
(module
  (import "env" "memory" (memory 0))
  (import "env" "malloc" (func $malloc (param i32) (result i32)))
  (import "env" "calloc" (func $calloc (param i32 i32) (result i32)))
  (import "env" "realloc" (func $realloc (param i32 i32) (result i32)))
  (import "GOT.mem" "errno" (global $errno (mut i32)))
  (import "GOT.mem" "__heap_base" (global $heap_base (mut i32)))
  (import "GOT.mem" "__heap_end" (global $heap_end (mut i32)))
  (import "GOT.mem" "output_base" (global $output_base (mut i32)))
  (import "GOT.mem" "output_end" (global $output_end (mut i32)))
  (import "GOT.mem" "entropy_counter" (global $entropy_counter (mut i32)))
  (import "GOT.mem" "sealed_chunk" (global $sealed_chunk (mut i32)))
  (import "host" "send" (func $host_send (param i32 i32)))
  (import "host" "receive" (func $host_receive (param i32 i32) (result i32)))

  (global $now (mut i64) (i64.const 0))
  (global $seed (mut i64) (i64.const 0))
  (global $printed (export "printed") (mut i32) (i32.const 0))
  (global $is_out_of_memory (export "is_out_of_memory") (mut i32) (i32.const 0))

  ;; The host calls this before each run. `now` is in seconds since 1970.
  (func (export "begin_run") (param $now i64) (param $seed i64)
    (global.set $now (local.get $now))
    (global.set $seed (local.get $seed))
    (global.set $printed (i32.const 0))
    (global.set $is_out_of_memory (i32.const 0)))

  ;; Memory. A failed allocation traps, because the code could catch a `MemoryError`.

  (func $stop_for_memory
    (global.set $is_out_of_memory (i32.const 1))
    unreachable)

  (func $allocated (param $address i32) (result i32)
    (if (i32.eqz (local.get $address)) (then (call $stop_for_memory)))
    (local.get $address))

  (func (export "malloc") (param i32) (result i32)
    (call $allocated (call $malloc (local.get 0))))
  (func (export "calloc") (param i32 i32) (result i32)
    (call $allocated (call $calloc (local.get 0) (local.get 1))))
  (func (export "realloc") (param i32 i32) (result i32)
    (call $allocated (call $realloc (local.get 0) (local.get 1))))

  ;; Allocates every gap in the heap, before it becomes the base image. What cells allocate then
  ;; lies together, above one chunk that is never freed.
  (func (export "seal_heap")
    (local $top i32) (local $chunk i32)
    (i32.store (global.get $sealed_chunk) (i32.add (global.get $heap_base) (i32.const 8)))
    (local.set $top (i32.sub (call $wipe_free_memory) (i32.const 8)))
    (loop $gaps
      (local.set $chunk (i32.sub (call $malloc (i32.const 1)) (i32.const 8)))
      (br_if $gaps (i32.lt_u (local.get $chunk) (local.get $top))))
    (i32.store (global.get $sealed_chunk) (local.get $chunk)))

  ;; Fills free memory with zeros, so that a snapshot holds no garbage, and returns where the used
  ;; part of the heap ends. It walks dlmalloc's chunks. The second word of a chunk is its size, with
  ;; bit 1 set if it is in use, and a free chunk keeps its links in its first 32 bytes.
  (func $wipe_free_memory (export "wipe_free_memory") (result i32)
    (local $chunk i32) (local $head i32) (local $size i32) (local $next i32)
    (local.set $chunk (i32.load (global.get $sealed_chunk)))
    (loop $chunks
      (local.set $head (i32.load offset=4 (local.get $chunk)))
      (local.set $size (i32.and (local.get $head) (i32.const -8)))
      (local.set $next (i32.add (local.get $chunk) (local.get $size)))
      (if (i32.eqz (i32.and (local.get $head) (i32.const 2)))
        (then
          ;; The last chunk is the unused rest of the heap, but for a short footer.
          (if (i32.gt_u (local.get $next) (i32.sub (global.get $heap_end) (i32.const 64)))
            (then (return (i32.add (local.get $chunk) (i32.const 8)))))
          (if (i32.gt_u (local.get $size) (i32.const 32))
            (then (memory.fill (i32.add (local.get $chunk) (i32.const 32))
                               (i32.const 0)
                               (i32.sub (local.get $size) (i32.const 32)))))))
      (local.set $chunk (local.get $next))
      (br $chunks))
    unreachable)

  ;; File descriptors. Input is empty, 1 and 2 share the output buffer, and 3 is the host.

  (func $fail (param $code i32) (result i32)
    (i32.store (global.get $errno) (local.get $code))
    (i32.const -1))
  (func $bad_descriptor (result i32) (call $fail (i32.const 8)))  ;; EBADF
  (func $unsupported (result i32) (call $fail (i32.const 58)))    ;; ENOTSUP

  (func (export "write") (param $fd i32) (param $data i32) (param $size i32) (result i32)
    (local $end i32)
    (if (i32.gt_u (local.get $fd) (i32.const 3)) (then (return (call $bad_descriptor))))
    (if (i32.eq (local.get $fd) (i32.const 3))
      (then
        (call $host_send (local.get $data) (local.get $size))
        (return (local.get $size))))
    (local.set $end (i32.add (global.get $output_base) (global.get $printed)))
    (if (i32.gt_u (local.get $size) (i32.sub (global.get $output_end) (local.get $end)))
      (then (call $stop_for_memory)))
    (memory.copy (local.get $end) (local.get $data) (local.get $size))
    (global.set $printed (i32.add (global.get $printed) (local.get $size)))
    (local.get $size))

  (func (export "read") (param $fd i32) (param $data i32) (param $size i32) (result i32)
    (if (result i32) (i32.eq (local.get $fd) (i32.const 3))
      (then (call $host_receive (local.get $data) (local.get $size)))
      (else (i32.const 0))))

  (func (export "fstat") (param $fd i32) (param $status i32) (result i32)
    (if (i32.gt_u (local.get $fd) (i32.const 2)) (then (return (call $bad_descriptor))))
    (memory.fill (local.get $status) (i32.const 0) (i32.const 144))  ;; sizeof(struct stat)
    (i32.const 0))

  (func (export "close") (param i32) (result i32) (i32.const 0))
  (func (export "fcntl") (param i32 i32 i32) (result i32) (i32.const 0))
  (func (export "isatty") (param i32) (result i32) (i32.const 0))
  (func (export "lseek") (param i32 i64 i32) (result i64) (i64.extend_i32_s (call $unsupported)))
  (func (export "socket") (export "poll") (param i32 i32 i32) (result i32) (call $unsupported))
  (func (export "select") (param i32 i32 i32 i32 i32) (result i32) (call $unsupported))
  (func (export "getaddrinfo") (param i32 i32 i32 i32) (result i32) (i32.const -2))  ;; EAI_NONAME

  ;; libc asks for its folders and its environment variables, and gets empty lists.
  (func (export "get-directories") (export "get-environment") (param $list i32)
    (i64.store (local.get $list) (i64.const 0)))

  ;; There is one process, and no signal ever arrives.
  (func (export "getpid") (result i32) (i32.const 1))
  (func (export "signal") (param i32 i32) (result i32) (i32.const 0))
  (func (export "__SIG_ERR") (export "__SIG_IGN") (param i32))

  ;; Time. Every clock stands still, and sleeping returns at once.

  (func (export "gettimeofday") (param $time i32) (param $zone i32) (result i32)
    (call $clock_gettime (i32.const 0) (local.get $time)))
  (func $clock_gettime (export "clock_gettime") (param $clock i32) (param $time i32) (result i32)
    (i64.store (local.get $time) (global.get $now))
    (i32.store offset=8 (local.get $time) (i32.const 0))
    (i32.const 0))
  (func (export "clock_getres") (param $clock i32) (param $time i32) (result i32)
    (i64.store (local.get $time) (i64.const 0))
    (i32.store offset=8 (local.get $time) (i32.const 1))
    (i32.const 0))
  (func (export "time") (param i32) (result i64) (global.get $now))
  (func (export "clock") (result i64) (i64.const 0))
  (func (export "times") (param i32) (result i64) (i64.extend_i32_s (call $unsupported)))
  (func (export "clock_nanosleep") (param i32 i32 i32 i32) (result i32) (i32.const 0))

  ;; Randomness, from SplitMix64. Its counter is in memory, so it is part of a snapshot.

  (func $mix (param $x i64) (param $shift i64) (param $factor i64) (result i64)
    (i64.mul (i64.xor (local.get $x) (i64.shr_u (local.get $x) (local.get $shift)))
             (local.get $factor)))

  (func $random_byte (result i64)
    (local $x i64)
    (local.set $x (i64.add (i64.load (global.get $entropy_counter)) (i64.const 0x9e3779b97f4a7c15)))
    (i64.store (global.get $entropy_counter) (local.get $x))
    (local.set $x (i64.add (local.get $x) (global.get $seed)))
    (local.set $x (call $mix (local.get $x) (i64.const 30) (i64.const 0xbf58476d1ce4e5b9)))
    (local.set $x (call $mix (local.get $x) (i64.const 27) (i64.const 0x94d049bb133111eb)))
    (i64.shr_u (local.get $x) (i64.const 56)))

  (func (export "get-random-bytes") (param $count i64) (param $list i32)
    (local $data i32) (local $size i32)
    (local.set $size (i32.wrap_i64 (local.get $count)))
    (local.set $data (call $allocated (call $malloc (local.get $size))))
    (i32.store (local.get $list) (local.get $data))
    (i32.store offset=4 (local.get $list) (local.get $size))
    (loop $bytes
      (if (local.get $size)
        (then
          (local.set $size (i32.sub (local.get $size) (i32.const 1)))
          (i64.store8 (i32.add (local.get $data) (local.get $size)) (call $random_byte))
          (br $bytes)))))
)
