/*
 * crc.h
 *	  The server's CRC-32C, in one call.
 */
#ifndef BGV_CRC_H
#define BGV_CRC_H

#include "port/pg_crc32c.h"

static inline pg_crc32c
bgv_crc(const void *data, size_t length)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, length);
	FIN_CRC32C(crc);
	return crc;
}

#endif
