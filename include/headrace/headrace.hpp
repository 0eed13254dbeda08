#pragma once

#include "headrace/batch.hpp"
#include "headrace/buffer.hpp"
#include "headrace/crc32c.hpp"
#include "headrace/engine.hpp"
#include "headrace/error.hpp"
#include "headrace/request.hpp"
#include "headrace/segment.hpp"
#include "headrace/size.hpp"
#include "headrace/volume.hpp"
