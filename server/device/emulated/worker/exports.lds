/* What a packed kernel can call: the functions of polaris_hls/runtime.h. */
{
  polaris_stream_*; polaris_task_*; polaris_region_*;
  polaris_check_access; polaris_guard_variable; polaris_forget_frames;
};
