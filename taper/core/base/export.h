#pragma once

// The libraries export only what these macros mark. See "The public surface" in
// docs/architecture.md.

/// Exports one internal function or class, for Taper's other libraries and programs.
#define TAPER_API [[gnu::visibility("default")]]

/// Export all that is declared between them. Each public header has one pair, after its includes.
#define TAPER_API_BEGIN _Pragma("GCC visibility push(default)")
#define TAPER_API_END _Pragma("GCC visibility pop")
