"""GLSL for deferred shading, which suits a software rasteriser: it shades small triangles many times over."""

SKINNING = """
#version 330
uniform mat4 bones[3];
uniform mat4 projection;
in vec3 position, normal, weights, decal_uv;
in vec2 uv;
in vec4 colour;
out vec3 v_normal, v_decal_uv;
out vec2 v_uv;
out vec4 v_colour;
void main() {
    mat4 bone = (bones[0] * weights.x + bones[1] * weights.y + bones[2] * weights.z) / dot(weights, vec3(1));
    gl_Position = projection * bone * vec4(position, 1);
    v_normal = mat3(bone) * normal;
    v_uv = uv;
    v_colour = colour;
    v_decal_uv = decal_uv;
}
"""

DEPTH = """
#version 330
void main() {}
"""

SURFACE = """
#version 330
uniform sampler2D base, decal;
uniform float gloss;
const float SHARPEN = -0.8;  // a mipmap bias: the picture is supersampled
in vec3 v_normal, v_decal_uv;
in vec2 v_uv;
in vec4 v_colour;
layout(location = 0) out vec4 albedo;
layout(location = 1) out vec4 normal;
void main() {
    vec4 texel = texture(base, v_uv, SHARPEN);
#if CLOSED
    albedo = vec4(mix(texel.rgb * v_colour.rgb, texture(decal, v_decal_uv.xy, SHARPEN).rgb, v_decal_uv.z), 1);
#else
    if (texel.a + v_colour.a < 1.1) discard;
    albedo = vec4(texel.rgb * v_colour.rgb, 1);
#endif
    normal = vec4(v_normal * 0.5 + 0.5, gloss * texel.a * texel.a);
}
"""

FULL_SCREEN = """
#version 330
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }
"""

LIGHT = """
#version 330
uniform sampler2D albedos, normals, depths, shadows;
uniform vec4 camera;  // fx, fy, cx, cy
uniform vec2 range;  // near, far
uniform ivec2 last;  // pixel
uniform mat4 to_light;
uniform vec3 up, sky, ground, key_direction, key, fill_direction, fill;
out vec4 radiance;

float depth_at(ivec2 pixel) {
    float depth = texelFetch(depths, clamp(pixel, ivec2(0), last), 0).r;
    return range.x * range.y / (range.y - depth * (range.y - range.x));
}

// Variance shadow mapping.
float lit(vec3 point) {
    vec3 place = (to_light * vec4(point, 1)).xyz * 0.5 + 0.5;
    vec2 moments = texture(shadows, place.xy).rg;
    float behind = max(place.z - moments.x, 0), variance = max(moments.y - moments.x * moments.x, 2e-5);
    return smoothstep(0.15, 0.95, variance / (variance + behind * behind));
}

vec3 lamp(vec3 towards, vec3 albedo, vec3 normal, vec3 eye, float gloss) {
    float cosine = dot(normal, towards);
    vec3 halfway = normalize(towards + eye);
    float lobe = max(dot(normal, halfway), 0), grazing = 1 - max(dot(eye, halfway), 0);
    lobe *= lobe; lobe *= lobe; lobe *= lobe; lobe *= lobe;
    float specular = gloss * (0.3 * lobe + 0.7 * lobe * lobe * lobe) * (0.6 + 8 * grazing * grazing);
    return albedo * max(cosine * 0.87 + 0.13, 0) + specular * clamp(cosine * 3, 0, 1);
}

void main() {
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    vec4 surface = texelFetch(albedos, pixel, 0), stored = texelFetch(normals, pixel, 0);
    vec3 albedo = surface.rgb * surface.rgb, normal = normalize(stored.xyz - 0.5);
    vec3 point = vec3((vec2(pixel) - camera.zw) / camera.xy, 1) * depth_at(pixel);
    vec3 eye = -normalize(point);
    float open = 1;
    if (dot(normal, eye) < -0.3) { normal = -normal; open = 0.6; }  // the inside of a sheet

    // Screen-space ambient occlusion. Each pixel of a 2 x 2 block looks in other directions.
    float phase = (pixel.x & 1) + 2 * (pixel.y & 1);
    vec2 arm = (phase < 2 ? vec2(1, 0.3) : vec2(0.5, 0.9)) * (5 + 6 * mod(phase * 3, 4)) * camera.x / point.z;
    for (int tap = 0; tap < 3; tap++) {
        ivec2 other = pixel + ivec2(arm);
        vec3 gap = vec3((vec2(other) - camera.zw) / camera.xy, 1) * depth_at(other) - point;
        float squared = dot(gap, gap) + 4;
        open *= 1 - 0.6 * max(dot(gap, normal) * inversesqrt(squared) - 0.15, 0) / (1 + squared / 6000);
        arm = mat2(-0.5, 0.866, -0.866, -0.5) * arm;
    }

    float rim = 1 - abs(dot(normal, eye));
    vec3 ambient = mix(ground, sky, dot(normal, up) * 0.5 + 0.5);
    ambient *= albedo + stored.a * (0.02 + 0.3 * rim * rim * rim);
    vec3 light = open * (ambient + fill * lamp(fill_direction, albedo, normal, eye, stored.a));
    light += key * lit(point + 5 * normal) * lamp(key_direction, albedo, normal, eye, stored.a);
    radiance = vec4(light, 1) * surface.a;
}
"""
