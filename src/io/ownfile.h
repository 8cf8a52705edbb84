/*
 * ownfile.h
 *	  bgverify's own files.  Failures are returned as an errno, never thrown.
 */
#ifndef BGV_OWNFILE_H
#define BGV_OWNFILE_H

#include "lib/stringinfo.h"

/* Outside base/ and global/, where tools expect only relation files. */
#define BGV_DIRECTORY "bgverify"

/* A file being written, which replaces the old one whole or not at all. */
typedef struct BgvReplacement
{
	const char *path;
	char temporary[MAXPGPATH];
	FILE *stream;
	int error;
} BgvReplacement;

extern uint32 bgv_own_directory_identity(void);
extern void bgv_replace_begin(BgvReplacement *replacement, const char *path);
extern void bgv_replace_write(BgvReplacement *replacement, const void *data,
							  size_t length);
extern int bgv_replace_end(BgvReplacement *replacement);
extern int bgv_replace_file(const char *path, const void *data, size_t length);
extern int bgv_read_file(const char *path, size_t limit, StringInfo contents);

#endif
